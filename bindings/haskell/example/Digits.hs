-- | Reads two drawn digits in one batch: digits examples/digits/digits.onnx
module Main (main) where

import Control.Monad (forM_)
import qualified Data.Vector.Storable as Vector
import System.Environment (getArgs)
import System.Exit (die)
import Text.Printf (printf)

import Menoh

-- | A @#@ is ink, and a @+@ is half as much.
drawings :: [[String]]
drawings =
  [ ["  +##+  ", "  #++#+ ", " +#  +# ", " +#   # ", " +#   # ", " +#  +# ", "  #++#+ ", "  +##+  "]
  , ["   +#+  ", "   ##   ", "  +#    ", "  ##    ", "  ####+ ", "  ## +#+", "  +#++#+", "  +##+  "]
  ]

pixels :: [String] -> Vector.Vector Float
pixels = Vector.fromList . map ink . concat
  where
    ink '#' = 1
    ink '+' = 0.5
    ink _ = 0

classify :: FilePath -> IO ()
classify path = do
  modelData <- makeModelDataFromONNX path
  let image = ("image", DTypeFloat, [length drawings, 1, 8, 8])
  table <- makeVariableProfileTable [image] ["probabilities"] modelData
  model <- makeModel table modelData "mkldnn"
  writeBuffer model "image" (map pixels drawings)
  run model
  rows <- readBuffer model "probabilities" :: IO [Vector.Vector Float]
  forM_ rows $ \row ->
    printf "Digit %d, with probability %.3f.\n" (Vector.maxIndex row) (Vector.maximum row)

main :: IO ()
main = do
  arguments <- getArgs
  case arguments of
    [path] -> classify path
    _ -> die "Usage: digits digits.onnx"
