"""How studies, models and results display themselves in a notebook: plain HTML and SVG, with no script."""

from html import escape

import pandas as pd


class Displayed:
    """Shown as its `repr`, any picture, and the start of a table."""

    def _shown(self) -> pd.DataFrame:
        raise NotImplementedError

    def _picture(self) -> str:
        return ""

    def _repr_html_(self) -> str:
        table = self._shown().to_html(max_rows=12, max_cols=12, float_format="{:.3g}".format, na_rep="", border=0)
        return f"<p><b>{escape(repr(self).strip('<>'))}</b></p>{self._picture()}{table}"
