"""One module for each verb of `maxrm admin`, with a click command called `command`."""
