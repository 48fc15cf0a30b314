"""The serving stage: search, its HTTP API, the API's Python client, and the operator's page.

It may import core.
"""
