"""Correspondence on outlines: points slide along the curve, so each is one fraction of its length."""
