from tests.simulation.workloads.coordination import Coordination
from tests.simulation.workloads.data import DataService
from tests.simulation.workloads.rendezvous import Rounds
from tests.simulation.workloads.training import Training

WORKLOADS = {
    "training": Training,
    "data": DataService,
    "coordination": Coordination,
    "rendezvous": Rounds,
}
