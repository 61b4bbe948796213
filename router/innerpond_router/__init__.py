"""Chooses who answers each call, and talks to the providers. Has no public Python API."""
