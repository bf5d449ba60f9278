"""What a model family is."""

import inspect
from abc import abstractmethod
from pathlib import Path

from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.keys import RecipeTable
from ossicle.models.layers.base import Draw
from ossicle.models.network import Network
from ossicle.models.wiring import Wire, Wiring, wire_network, zeros
from ossicle.support.cache import digest, file_digest

PHONEME_LAYERS = "phonemes"


class Family(RecipeTable):
    """A recipe's [model] table. A subclass adds its keys as fields, picks a front end and wires a network."""

    family: str

    def __hash__(self) -> int:
        return hash(self.family)  # A subclass's keys may be lists.

    @abstractmethod
    def front_end(self, framing: FramingOptions) -> FrontEnd:
        """`framing` holds what the recipe changes of the family's usual rate, window and hop."""

    @abstractmethod
    def wire(self, net: Wiring) -> Wire:
        """Add the layers between the front end's `net.inputs` and its output, and return the last."""

    def training_defaults(self) -> dict[str, object]:
        """Keys of [training] that this network needs set otherwise than usual, unless a recipe sets them."""
        return {}

    def keys_for_weights_of(self, trained: Family) -> dict[str, object]:
        """The keys that must follow another model's, when its weights are borrowed or adapted."""
        return {}

    @property
    def uses_phonemes(self) -> bool:
        """Whether its layers within PHONEME_LAYERS are the phoneme model, trained and stored apart."""
        return False

    def network(self, front_end: FrontEnd, draw: Draw = zeros) -> Network:
        inputs = {name: feature.shape for name, feature in front_end.inputs.items()}
        title = self.family.partition(":")[2] or type(self).__name__
        return wire_network(title, inputs, front_end.output.shape, self.wire, draw)

    def digest(self) -> str:
        """Changes with the family's code."""
        return digest(
            [file_digest(path) for path in sorted(Path(inspect.getfile(type(self))).parent.glob("*.py"))]
        )
