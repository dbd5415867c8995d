"""The Fast DDS profile that makes room for whole frames in shared memory."""

from collections.abc import Mapping
from pathlib import Path

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
# Our profile would override each of these.
USERS_CHOICES = (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")
FAST_DDS_2 = ("humble", "iron", "jazzy")
OWN_FILE = "DEFAULT_FASTRTPS_PROFILES.xml"  # which Fast DDS reads from the working directory


def profile_setting(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns variables that select our profile, unless the user has chosen otherwise."""
    if any(environment.get(name) for name in USERS_CHOICES) or Path(OWN_FILE).is_file():
        return {}
    reach = environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE")
    local = environment.get("ROS_LOCALHOST_ONLY") == "1" or reach in ("LOCALHOST", "OFF")
    if local and environment.get("ROS_STATIC_PEERS"):  # neither of our profiles has that reach
        return {}
    name = "fastdds_shm_localhost.xml" if local else "fastdds_shm.xml"
    # Fast DDS 3 has renamed the variable, and warns of the old name.
    older = environment.get("ROS_DISTRO") in FAST_DDS_2 or not environment.get("ROS_DISTRO")
    return {PROFILE_VARIABLES[0 if older else 1]: str(Path(__file__).with_name(name))}
