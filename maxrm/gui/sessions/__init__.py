"""The Sessions view: JupyterLab, graphical programs and terminals that outlive the window."""
