"""Proxy and TLS settings for every client, by the rules that Go programs follow."""
