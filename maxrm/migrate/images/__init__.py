"""Images on disk: their manifest and checksums, the store of them, and their copy to a host."""
