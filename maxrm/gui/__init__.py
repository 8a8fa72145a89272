"""The desktop program. Its public part is `maxrm.gui.widgets`."""
