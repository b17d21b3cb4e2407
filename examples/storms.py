"""Train on the seasons before a storm, and draw its cone and strike probability.

python examples/storms.py hurdat2.txt AL122005 "2005-08-27 12:00"
"""

import sys

import xclimprob as xcp

if len(sys.argv) != 4:
    sys.exit(__doc__)
path, identifier, issued = sys.argv[1:]
tracks = xcp.open_tracks(path)
storm = tracks.sel(storm=identifier)
model = xcp.TrackModel.fit(
    tracks.sel(storm=(tracks.season >= 1970) & (tracks.season < storm.season))
)
forecast = model.forecast(storm, issued=issued, passes=400).sel(lead_hours=slice(72))
forecast.prob.plot(track=storm).figure.savefig("cone.png", bbox_inches="tight")
model.strike_probability(forecast).prob.plot().figure.savefig("strike.png")
