"""The STM32H753 registers that the emulated board has."""

from ossicle.device.emulator.chips.registers import SYSTEM_REGISTERS, Register, in_order, peripheral

USART3 = 0x40004800
PORTS = "ABCDEFG"


def _gpio(port: int) -> dict[int, Register]:
    offsets = in_order("MODER OTYPER OSPEEDR PUPDR IDR ODR BSRR LCKR AFRL AFRH")
    debug_pins = {0: 0xABFFFFFF, 1: 0xFFFFFEBF}
    return peripheral(
        f"GPIO{PORTS[port]}",
        0x58020000 + 0x400 * port,
        offsets,
        ("RCC_AHB4ENR", port),
        MODER=debug_pins.get(port, 0xFFFFFFFF),
    )


def _dma(index: int) -> dict[int, Register]:
    offsets = in_order("LISR HISR LIFCR HIFCR")
    for stream in range(8):
        names = " ".join(f"S{stream}{name}" for name in ("CR", "NDTR", "PAR", "M0AR", "M1AR", "FCR"))
        offsets |= in_order(names, 0x10 + 0x18 * stream)
    resets = {f"S{stream}FCR": 0x21 for stream in range(8)}
    return peripheral(
        f"DMA{index + 1}", 0x40020000 + 0x400 * index, offsets, ("RCC_AHB1ENR", index), **resets
    )


def _sai_block(block: str, base: int) -> dict[int, Register]:
    offsets = in_order("CR1 CR2 FRCR SLOTR IMR SR CLRFR DR")
    return peripheral(f"SAI1{block}", base, offsets, ("RCC_APB2ENR", 22), CR1=0x40, FRCR=7)


REGISTERS = {
    **peripheral(
        "RCC",
        0x58024400,
        in_order("CR - - - CFGR - D1CFGR D2CFGR D3CFGR - PLLCKSELR PLLCFGR PLL1DIVR PLL1FRACR")
        | in_order("PLL2DIVR PLL2FRACR PLL3DIVR PLL3FRACR - D1CCIPR D2CCIP1R D2CCIP2R - - CIER", 0x38)
        | {"AHB1RSTR": 0x80, "APB2RSTR": 0x98}
        | in_order("RSR AHB3ENR AHB1ENR AHB2ENR AHB4ENR APB3ENR APB1LENR APB1HENR APB2ENR APB4ENR", 0xD0),
        CR=0x25,
        PLLCKSELR=0x02020200,
        PLLCFGR=0x01FF0000,
        PLL1DIVR=0x01010280,
        PLL2DIVR=0x01010280,
        PLL3DIVR=0x01010280,
        APB4ENR=0x00010000,
    ),
    **peripheral(
        "PWR", 0x58024800, {"CSR1": 0x04, "CR3": 0x0C, "D3CR": 0x18}, CSR1=0x4000, CR3=6, D3CR=0x4000
    ),
    **peripheral("SYSCFG", 0x58000400, {"PWRCR": 0x2C}, ("RCC_APB4ENR", 1)),
    **peripheral("FLASH", 0x52002000, {"ACR": 0}, ACR=0x37),
    **peripheral("FMC", 0x52004000, {"BCR1": 0}, ("RCC_AHB3ENR", 12), BCR1=0x30DB),
    **peripheral("AXI", 0x51008108, {"TARG7_FN_MOD": 0}),
    **peripheral("DBGMCU", 0x5C001000, in_order("IDCODE CR")),
    **peripheral(
        "USART3",
        USART3,
        in_order("CR1 CR2 CR3 BRR - - - ISR ICR RDR TDR PRESC"),
        ("RCC_APB1LENR", 18),
        ISR=0xC0,
    ),
    **{address: register for port in range(len(PORTS)) for address, register in _gpio(port).items()},
    **_dma(0),
    **_dma(1),
    **peripheral("DMAMUX1", 0x40020800, {f"C{channel}CR": 4 * channel for channel in range(16)}),
    **peripheral("SAI1", 0x40015800, {"GCR": 0}, ("RCC_APB2ENR", 22)),
    **_sai_block("A", 0x40015804),
    **_sai_block("B", 0x40015824),
    **peripheral(
        "SPI1",
        0x40013000,
        in_order("CR1 CR2 CFG1 CFG2 IER SR IFCR - TXDR - - - RXDR") | {"I2SCFGR": 0x50},
        ("RCC_APB2ENR", 12),
        CFG1=0x00070007,
    ),
    **peripheral("IWDG1", 0x58004800, in_order("KR PR RLR SR"), RLR=0xFFF),
    **peripheral("MPU", 0xE000ED90, in_order("TYPE CTRL RNR RBAR RASR"), TYPE=0x1000),
    **SYSTEM_REGISTERS,
}
