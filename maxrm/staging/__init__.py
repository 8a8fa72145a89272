"""Files for jobs that share no folder with their submitter: listed, stored and sent by content."""
