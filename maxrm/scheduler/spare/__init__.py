"""Hot spares: following the journal, examining the master, and taking over."""
