"""Options, arguments and value types that several verbs share."""
