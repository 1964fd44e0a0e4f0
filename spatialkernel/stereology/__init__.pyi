from .images import measure_chords as measure_chords
from .images import measure_sections as measure_sections
from .images import unfold_image as unfold_image
from .published import unfold_chords_erm as unfold_chords_erm
from .results import by_diameter as by_diameter
from .results import summary as summary
from .unfold import unfold_chords as unfold_chords
from .unfold import unfold_sections as unfold_sections
