"""What the lab, the simulator and the benchmark share. It imports none of them."""
