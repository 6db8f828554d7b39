"""Counts the underruns of third-party players beside those of `immediate`, on the same arrivals.

python -m tests.gate.live.browser.compare [SEED...]
"""

import sys
import tempfile
from pathlib import Path

from tests.gate.live.browser.site import THIRD_PARTIES, Site, bundle_players, loopback_chromium
from tests.harness import playgate, write_scenario


def main(seeds):
    with tempfile.TemporaryDirectory() as name:
        bundle_players(folder := Path(name))
        site, chromium = Site(folder), str(loopback_chromium(folder))
        for player, protocol in THIRD_PARTIES.items():
            client = {
                "page": site.page(player, pace=1, clips="1,2,4,5"),
                "start": "#call",
                "chromium": chromium,
            }
            keys = {"agent": {"protocol": protocol}, "greeting": "required", "profile": "bursty"}
            path = write_scenario(folder, client=client, **keys)
            for seed in seeds:
                (result,) = playgate("run", path, "--seed", seed, "--json", "--out", folder / "runs").results
                (model,) = [other for other in result["other_players"] if other["player"] == "immediate"]
                counts = [
                    f"{one['underruns']} ({one['underrun_ms']:.0f} ms)" for one in (result["counters"], model)
                ]
                blames = sorted({f["blame"] for f in result["findings"] if f["kind"] == "underrun"})
                print(
                    f"{player}, seed {seed}: page {counts[0]}, immediate {counts[1]}; {result['verdict']}",
                    *blames,
                )
        site.close()


if __name__ == "__main__":
    main(sys.argv[1:] or ["0", "1", "2"])
