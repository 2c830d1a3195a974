"""Which store holds each layer of a deployment, and the copies between them."""
