import pytest

from tests.support.servers import free_port, prometheus

FINE_TUNING = """
    import agent; agent.start(interval=0.2, {threshold})
    import probe, torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")
    tokens = tokenizer("The memory of a long run is not to be trusted until it is measured.")["input_ids"]
    arguments = TrainingArguments(
        "out", max_steps=3, per_device_train_batch_size=2, dataloader_num_workers=2, save_strategy="no",
        dataloader_persistent_workers=True, report_to=[],
    )
    trainer = Trainer(model, arguments, train_dataset=[{{"input_ids": tokens, "labels": tokens}}] * 16)
    trainer.train()
    probe.tell("trained", torch.cuda.memory_allocated())
    probe.pause()
"""


@pytest.mark.parametrize("pool", ["host", "cuda:0"])
def test_trainer_fine_tunes_distilgpt2_with_two_lines_added(jobs, tmp_path, pool):
    port, on_gpu = free_port(), pool != "host"
    threshold = "device_threshold='1GiB'" if on_gpu else "host_threshold='1100MiB'"
    environment = {"TORCHMEM_PORT": port, "CUDA_VISIBLE_DEVICES": "0" if on_gpu else ""}
    job = jobs.start(FINE_TUNING.format(threshold=threshold), gpu=on_gpu, env=environment)
    with prometheus(tmp_path / "prometheus", [f"127.0.0.1:{port}"]) as server:
        job.until(lambda: "@trained" in job.stdout, timeout=250)
        weights = 82 * 10**6 * 4
        server.wait_for(f'torchmem_pool_own_bytes{{pool="{pool}"}} > {2 * weights}')
        server.wait_for('torchmem_incidents_total{trigger="threshold"} == 1')
        assert len(server.query("torchmem_up")) == 1
        if on_gpu:
            server.wait_for(f"torchmem_device_allocated_bytes == {job.told('trained')}")
    [incident] = job.finish().incidents("threshold")
    assert (incident["pool"], (incident["path"] / "snapshot.json.gz").exists()) == (pool, on_gpu)
    assert incident["holders"][0]["holder"].startswith(("train.model", "train.trainer"))


def test_the_trainer_callback_counts_steps_and_marks_phases(jobs):
    job = jobs.run(
        """
        import agent, probe, torch
        from agent.integrations.transformers import TorchmemCallback
        from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

        model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=64, n_head=2, vocab_size=100, attn_implementation="eager"))
        data = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 16
        arguments = TrainingArguments(
            "out", max_steps=4, per_device_train_batch_size=2, gradient_accumulation_steps=2, eval_strategy="steps",
            eval_steps=2, save_steps=2, report_to=[], prediction_loss_only=True,
        )
        callback = TorchmemCallback(interval=0.05)
        trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data, callbacks=[callback])
        trainer.train()
        probe.tell("peak", torch.cuda.max_memory_allocated())
        trainer.predict(data)
        probe.tell("phases", callback.phases)
        probe.until(lambda: probe.metric(agent.start(), "steps_total") == 4)
        assert probe.metric(agent.start(), "phase_peak_bytes", phase="predict", pool="cuda:0")
        """,
        gpu=True,
        env={"CUDA_VISIBLE_DEVICES": 0},
    )
    phases = job.told("phases")
    assert {name: list(pools) for name, pools in phases.items()} == {
        name: ["host", "cuda:0"] for name in ("train", "eval", "save", "predict")
    }
    assert phases["train"]["cuda:0"][1:] == [job.told("peak"), True]


def test_the_lightning_callback_counts_steps_and_marks_phases(jobs):
    job = jobs.run("""
        import agent, lightning, pickle, probe, torch
        from agent.integrations.lightning import TorchmemCallback

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer, self.kept = torch.nn.Linear(4, 1), []
            def training_step(self, batch, index):
                return self.layer(batch).mean()
            def validation_step(self, batch, index):
                self.kept.append(torch.ones(10 * 2**20))
            test_step = predict_step = training_step
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        callback, model = TorchmemCallback(interval=0.05), Model()
        data = torch.utils.data.DataLoader(torch.ones(8, 4), batch_size=2)
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=2, accumulate_grad_batches=2, logger=False, callbacks=[callback]
        )
        trainer.fit(model, data, data)
        trainer.test(model, data), trainer.predict(model, data)
        probe.tell("phases", pickle.loads(pickle.dumps(callback)).phases)
        probe.until(lambda: probe.metric(agent.start(), "steps_total") == 4)
    """)
    phases = job.told("phases")
    assert set(phases) == {"train", "eval", "test", "predict"}
    assert phases["eval"]["host"][0] == pytest.approx(160 * 2**20, rel=0.1)
