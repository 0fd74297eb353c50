"""One module per group of routes. Its `router` needs the token, and its `public_router` not."""
