"""maxrm turns idle workstations into one computer. The public API is `maxrm.client`."""

__version__ = "0.1.0"
