"""The HTTP and gRPC interfaces."""
