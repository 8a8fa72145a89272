"""One module for each verb of `maxrm admin`."""
