"""A family of your own: one GRU hears the whole spectrum, and sets the gains of duet's front end."""

from ossicle.models.family import Family
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.cross import CrossFrontEnd
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.keys import Width
from ossicle.models.layers import Conv, Gru, Reshape
from ossicle.models.wiring import Wire, Wiring


class GainGru(Family):
    memory: Width = 64

    def front_end(self, framing: FramingOptions) -> FrontEnd:
        return CrossFrontEnd(framing.over(CrossFrontEnd.framing))

    def wire(self, net: Wiring) -> Wire:
        bins, gains = net.output
        x = net("bands", Conv(4, kernel=4, stride=4, padding=0, relu=True), net.inputs["features"])
        x = net("memory", Gru(self.memory), net("spectrum", Reshape(1), x))
        return net("to_bins", Reshape(bins), net("gains", Conv(bins * gains), x))
