/* What a host needs to recognise a flashed board. The build writes both files just before it links. */
    .file "identity.S" /* Or the ELF holds the name of a temporary file, and differs from build to build. */
    .section .rodata.ossicle_identity, "a"
    .balign 4
    .global ossicle_build_hash, ossicle_manifest_bytes, ossicle_manifest

ossicle_build_hash:
    .incbin "build_hash.bin"
ossicle_manifest_bytes:
    .word manifest_end - ossicle_manifest
ossicle_manifest:
    .incbin "manifest.bin"
manifest_end:
