"""The HTTP API in front of a node: routes, schemas, tokens and exports. It may import serving.search and core."""
