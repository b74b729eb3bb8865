"""Gymnasium environments as a batched simulator."""
