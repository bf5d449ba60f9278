"""int8 models with random weights, in shapes unlike those of the shipped and public models."""

from tflite_builder import RELU, RELU6, SAME, VALID


def tiny_dense(model):
    """Dense 1, 16, 16, 1"""
    return model.dense(model.dense(model.dense(model.input([1, 1]), 16, RELU), 16, RELU), 1)


def large_dense(model):
    """Dense 1001 to 499"""
    return model.dense(model.input([1, 1001]), 499)


def odd_channels(model):
    """3x3 convolutions, 7, 13, 19 channels on 17x23"""
    return model.conv(model.conv(model.input([1, 17, 23, 7]), 13, (3, 3), fused=RELU), 19, (3, 3))


def wide_convolution(model):
    """3x3 convolution, 128 channels on 8x8"""
    return model.conv(model.input([1, 8, 8, 128]), 128, (3, 3), fused=RELU)


def odd_separable(model):
    """5x5 depthwise then pointwise, 37 channels on 15x15"""
    return model.conv(
        model.conv(model.input([1, 15, 15, 37]), 37, (5, 5), depthwise=True), 29, (1, 1), fused=RELU6
    )


def pooled_classifier(model):
    """Two 5x5 convolutions with max pooling, on 28x28"""
    image = model.input([1, 28, 28, 1])
    for channels in (6, 16):
        image = model.pool(
            "MAX_POOL_2D", model.conv(image, channels, (5, 5), padding=VALID, fused=RELU), (2, 2), (2, 2)
        )
    return model.softmax(model.dense(model.dense(model.reshape(image, [1, 256]), 84, RELU), 10))


def mobilenet(model, dead_share=0.0):
    """MobileNet v1 0.25 on 96x96x3"""
    image, channels = model.conv(model.input([1, 96, 96, 3]), 8, (3, 3), (2, 2), fused=RELU), 8
    for stride, outputs in [
        (1, 16),
        (2, 32),
        (1, 32),
        (2, 64),
        (1, 64),
        (2, 128),
        *[(1, 128)] * 5,
        (2, 256),
        (1, 256),
    ]:
        image = model.conv(image, channels, (3, 3), (stride, stride), fused=RELU, depthwise=True)
        image, channels = model.conv(image, outputs, (1, 1), fused=RELU), outputs
        if dead_share and outputs >= 128:
            buffer = model.model.buffers[model.graph.tensors[model.graph.operators[-1].inputs[1]].buffer]
            buffer.data = buffer.data.copy()
            buffer.data.reshape(outputs, -1)[: int(dead_share * outputs)] = 0
    pooled = model.pool("AVERAGE_POOL_2D", image, (3, 3), (3, 3))
    return model.softmax(model.dense(model.reshape(pooled, [1, 256]), 2))


def mobilenet_with_dead_filters(model):
    """MobileNet v1 0.25, 60% of late filters zero"""
    return mobilenet(model, dead_share=0.6)


def spectrogram_keywords(model):
    """10x8 depthwise with multiplier 8, on 49x40"""
    features = model.conv(model.input([1, 49, 40, 1]), 8, (10, 8), (2, 2), SAME, RELU, depthwise=True)
    return model.softmax(model.dense(model.reshape(features, [1, 4000]), 4))


def temporal_wake_word(model):
    """Depthwise along time then pointwise, 128 channels on 30 frames"""
    frames, channels = model.input([1, 30, 1, 40]), 40
    for taps, outputs in [(3, 128), (5, 128), (10, 128), (15, 32)]:
        frames = model.conv(frames, channels, (taps, 1), padding=VALID, depthwise=True)
        frames, channels = model.conv(frames, outputs, (1, 1), fused=RELU), outputs
    return model.softmax(model.dense(model.reshape(frames, [1, 32]), 3))


def sequence_lstm(model):
    """LSTM of 20 units over 28 steps"""
    return model.softmax(model.dense(model.reshape(model.lstm(model.input([1, 28, 28]), 20), [1, 560]), 10))


def svdf_keywords(model):
    """Seven SVDF layers"""
    features = model.input([1, 96])
    for _ in range(4):
        features = model.dense(model.svdf(features, 64, 1, 8), 16)
    for _ in range(3):
        features = model.svdf(features, 32, 1, 32)
    return model.softmax(model.dense(features, 2), "int16")


MODELS = [
    tiny_dense,
    large_dense,
    odd_channels,
    wide_convolution,
    odd_separable,
    pooled_classifier,
    mobilenet,
    mobilenet_with_dead_filters,
    spectrogram_keywords,
    temporal_wake_word,
    sequence_lstm,
    svdf_keywords,
]
