cmake_minimum_required(VERSION 3.16.3...3.28 FATAL_ERROR)

project(FractMorphRegistration)

# The address is a placeholder. The catalogue reads these lines as plain text, so they cannot share a variable:
# `python Resources/package.py --set-repository URL` sets it here and in the catalogue entry.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerFractMorph")
set(EXTENSION_ICONURL "https://example.org/SlicerFractMorph/raw/main/Resources/FractMorphRegistration.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerFractMorph/raw/main/docs/images/slicer-views.png")
set(EXTENSION_CONTRIBUTORS "The FractMorph project")
set(EXTENSION_DESCRIPTION "Fast deformable registration of 3D images of any anatomy, with Dice and HD95 scores and cardiac motion tracking. The optional cardiac and abdomen models are for non-commercial use only (CC BY-NC-SA 4.0), and the hippocampus model is CC BY-SA 4.0. Research software, not a medical device.")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(FractMorphRegistration)

# The core and its models go into FractMorphCore/ beside the module, which finds them there.
file(GLOB_RECURSE CORE_SCRIPTS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} FractMorphCore/fractmorph/*.py)
file(GLOB_RECURSE CORE_RESOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} FractMorphCore/fractmorph/*)
list(FILTER CORE_RESOURCES EXCLUDE REGEX "\\.py$|/__pycache__/|/\\.")
slicerMacroBuildScriptedModule(NAME FractMorphCore SCRIPTS ${CORE_SCRIPTS} RESOURCES ${CORE_RESOURCES})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
