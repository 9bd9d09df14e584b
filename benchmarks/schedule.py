"""The many-shot recipe under the real scheduler, on a simulated clock. Every figure is an estimate."""

import lrmt

if __name__ == "__main__":
    print("GPUs | hours | work over GPUs | longest chain | hours over the larger | GPU-hours | a job a cell")
    for gpus in (8, 32, 256):
        plan = lrmt.plan_sweep("many-shot", [f"cluster.gpus={gpus}"])
        run = plan.simulate()
        hours = [seconds / 3600 for seconds in (run.seconds, run.even_seconds, run.chain_seconds)]
        gpu_hours = run.slot_seconds / 3600, plan.job_per_cell_gpu_seconds / 3600
        figures = [*hours, hours[0] / max(hours[1:]), *gpu_hours]
        print(gpus, *(f"{figure:.2f}" for figure in figures), sep=" | ")
