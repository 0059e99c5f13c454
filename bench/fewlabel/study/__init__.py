"""The profiles, and what a notebook asks for."""
