"""What runs at the two ends of a channel, the byte stream that the launcher relays to a runner."""
