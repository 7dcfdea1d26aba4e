// Each wall's thickness, laid flat.
"use strict";

data.medial.filter((medial) => medial.wall).forEach(({ wall }, k) => {
  for (const [measure, name] of [["mean", "mean"], ["sd", "SD"]]) {
    const map = {
      type: "heatmap", z: wall[measure], colorscale: "Viridis", colorbar: { title: { text: `${name} (${data.unit})`, side: "right" } },
      hovertemplate: "atom %{y}_%{x}: %{z:.3g}<extra></extra>",
    };
    plot(`wall-${measure}-${k}`, [map], { xaxis: titled("column, around the wall"), yaxis: titled("row", { dtick: 1 }) });
  }
});
