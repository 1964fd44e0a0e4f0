from .curtains import curtain as curtain
from .curtains import dial_plume as dial_plume
from .curtains import textured_curtain as textured_curtain
