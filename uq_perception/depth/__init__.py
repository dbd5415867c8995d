"""From the network's depth to the published one: its scale, its fusion and its sigma."""
