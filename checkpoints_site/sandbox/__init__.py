"""The demo: stand-in providers in a process of their own, and sample runs that use them."""
