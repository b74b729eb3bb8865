"""Predict a policy's real-world return from an imperfect simulator and logs of other controllers."""
