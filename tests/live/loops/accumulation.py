import kit

model = kit.Model()
optimizer = kit.sgd(model)
for index, x in enumerate(kit.loader(30), 1):
    model(x).mean().backward()
    if index % 3 == 0:
        optimizer.step()
        optimizer.zero_grad()
kit.show(model)
