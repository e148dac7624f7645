"""Every kind of object, with a builder for each of its structural variants.

Lights mostly face away from the rest of the object. Curation counts glare as glow, and at
triple strength nearly any surface that can see a light is lit.
"""

from collections.abc import Callable

from glowkit.samples.assembly import Assembly
from glowkit.samples.kinds import crates, drones, lighting, machines
from glowkit.samples.palette import Palette

Builder = Callable[[Assembly, Palette], None]

KINDS: dict[str, tuple[Builder, ...]] = {
    "lamp": (
        lighting.table_lamp,
        lighting.lantern,
        lighting.desk_lamp,
        lighting.garden_light,
        lighting.lava_lamp,
    ),
    "console": (machines.terminal, machines.arcade_cabinet, machines.control_desk),
    "crate": (crates.cargo_crate, crates.canister, crates.wooden_crate, crates.travel_trunk),
    "drone": (drones.multicopter, drones.sentry_orb, drones.rover, drones.saucer),
    "sign": (lighting.street_sign, lighting.monument_sign, lighting.hanging_sign),
    "kiosk": (machines.vending_machine, machines.charging_station, machines.advertising_column),
    "speaker": (machines.radio, machines.tower_speaker, machines.smart_speaker),
}
