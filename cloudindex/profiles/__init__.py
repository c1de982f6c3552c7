"""Models to profiles: choosing prototypes, and combining."""
