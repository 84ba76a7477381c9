"""All that the manual of 0.1.0 offers to programs. Every later release must pass it unchanged.

It imports only documented names from the product, and allows for added fields, names and flags.
"""
