"""The offenv command: arguments, progress and exit status."""
