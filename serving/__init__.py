"""The gallery, its index, and the HTTP API that searches it."""
