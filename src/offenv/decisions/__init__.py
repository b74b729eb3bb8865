"""From estimates to what to do: gates, trials on the real system, and tuning."""
