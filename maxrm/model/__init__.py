"""Jobs, hosts, units and errors: plain data, imported by all and importing none."""
