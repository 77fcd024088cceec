import tempfile

import kit
import torch
from transformers import Trainer, TrainingArguments

model = kit.language_model()
texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (8 * 2 * 8, 6))]
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=2,
        per_device_train_batch_size=8,
        gradient_accumulation_steps=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        report_to=[],
    )
    Trainer(model, arguments, kit.collate, texts, texts[:40], optimizers=(kit.sgd(model), None)).train()
kit.show(model)
