"""The monitor master, which collects the reports of all hosts of one OS class.

It passes them on to the schedulers, and fits curves that predict each host's load and when its
owner returns. Every scheduler host runs one monitor master for each class.

Begin with `service.py`. The models are in `curves/`. `feed.py` and `merge.py` are the receiving
end, and run inside the scheduler. `replay.py` runs the models on a recorded trace.
"""
