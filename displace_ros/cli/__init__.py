"""The displace command."""
