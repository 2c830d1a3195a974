"""Creating, following and removing dunnage's pods."""

from dunnage.cluster.pods.diagnose import Ending as Ending
from dunnage.cluster.pods.diagnose import has_ended as has_ended
from dunnage.cluster.pods.logs import follow as follow
from dunnage.cluster.pods.namespace import kit_architecture as kit_architecture
from dunnage.cluster.pods.namespace import kit_image as kit_image
from dunnage.cluster.pods.namespace import prepare as prepare
from dunnage.cluster.pods.namespace import runner_rbac as runner_rbac
from dunnage.cluster.pods.run import remove as remove
from dunnage.cluster.pods.run import start as start
from dunnage.cluster.pods.run import wait_for_earlier as wait_for_earlier
from dunnage.cluster.pods.run import wait_for_end as wait_for_end
from dunnage.cluster.pods.spec import PodOrder as PodOrder
from dunnage.cluster.pods.spec import selector as selector
