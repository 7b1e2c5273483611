"""What a user sees on opening a trace in the Perfetto UI."""

from harness import open_ui


def test_agents_and_their_streams_are_in_numeric_order(machine):
    machine = machine.simulated(cpus=2, gpus=8)
    [trace] = machine.run(machine.build("streams_in_reverse.hip")).traces
    with open_ui(trace) as ui:
        agents = ui.tracks().find("Agents")

    numbered = [" ".join(name.split()[:2]) for name in agents.names]
    assert numbered == ["CPU 0", "CPU 1", *(f"GPU {number}" for number in range(2, 10))]
    for device, gpu in enumerate(agents.children[2:]):
        created = range(11 * device + 1, 11 * device + 12)
        assert gpu.names[:12] == [f"Stream {number}" for number in (0, *created)]
