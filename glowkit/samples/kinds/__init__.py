"""Every kind of object, with a builder for each of its structural variants.

Lights mostly face away from the rest of the object. Curation counts glare as glow, and at
triple strength nearly any surface that can see a light is lit.
"""

from collections.abc import Callable

from glowkit.samples.kinds import consoles, crates, drones, kiosks, lamps, signs, speakers
from glowkit.samples.model import Model
from glowkit.samples.palette import Palette

Builder = Callable[[Model, Palette], None]

KINDS: dict[str, tuple[Builder, ...]] = {
    "lamp": (lamps.table_lamp, lamps.lantern, lamps.desk_lamp, lamps.garden_light, lamps.lava_lamp),
    "console": (consoles.terminal, consoles.arcade_cabinet, consoles.control_desk),
    "crate": (crates.cargo_crate, crates.canister, crates.wooden_crate, crates.travel_trunk),
    "drone": (drones.multicopter, drones.sentry_orb, drones.rover, drones.saucer),
    "sign": (signs.street_sign, signs.monument_sign, signs.hanging_sign),
    "kiosk": (kiosks.vending_machine, kiosks.charging_station, kiosks.advertising_column),
    "speaker": (speakers.radio, speakers.tower_speaker, speakers.smart_speaker),
}
