"""One module for each verb, named after it, with a click object called command."""
